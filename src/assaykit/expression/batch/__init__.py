"""ComBat, from sample annotations and blocks of values to a model that corrects them."""

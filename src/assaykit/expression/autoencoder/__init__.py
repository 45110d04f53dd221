"""An autoencoder whose latent space keeps the distances and neighbours of the samples."""

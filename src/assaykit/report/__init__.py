"""The report page, and the figures that several analyses share."""

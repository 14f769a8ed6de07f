"""What every job does to raw images first: survey, mend, normalise and transform them."""

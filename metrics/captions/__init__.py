"""The metrics of image captioning that compare words: METEOR and CIDEr."""

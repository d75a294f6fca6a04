"""Each module here yields the rows of one recording, given real Paddle."""

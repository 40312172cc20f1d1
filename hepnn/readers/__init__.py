"""One file per format or generator. All yield the same chunks."""

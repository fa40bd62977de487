"""What a reader sees: the blocks of a page, and the page as HTML."""

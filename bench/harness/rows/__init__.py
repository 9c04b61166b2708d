"""Each row sets up its stores, measures them, checks them and yields its figures."""

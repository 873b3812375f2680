"""The default smoothers and their bands on public data, beside mgcv."""

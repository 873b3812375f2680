"""Every public function, through each way of calling it, on skewed, clustered and tied data."""

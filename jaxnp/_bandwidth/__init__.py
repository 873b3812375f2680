"""What densities and local regression share: holding a bandwidth, and searching for one."""

"""Times the candidate plans of matmuls on this machine, for `fpq tune`."""

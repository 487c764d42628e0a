"""Any configuration source, through one validator, to frozen values."""

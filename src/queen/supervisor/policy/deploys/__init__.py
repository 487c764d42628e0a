"""A change of configuration or code is a plan, which is tried and then committed or dropped."""

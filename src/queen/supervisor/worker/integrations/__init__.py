"""Care for the libraries that an application may use."""

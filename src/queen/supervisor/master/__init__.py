"""The services that join policy to the outside world, and their wiring."""

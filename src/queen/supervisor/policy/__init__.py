"""Every decision, as pure code: no I/O, no Twisted, and time is an argument."""

"""Network transports: the web console and ZeroMQ."""

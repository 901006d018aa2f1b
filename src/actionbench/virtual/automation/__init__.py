"""On-device UI automation servers, which share one model of the screen."""

"""Our own heads and losses. Each module imports mmdet or mmseg, never both."""

"""Loading a whole model's checkpoint, to test, fine-tune or resume it."""

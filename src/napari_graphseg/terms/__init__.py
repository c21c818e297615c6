"""From an image and its prompts to the terms of an energy."""

"""From what an annotator draws to a preview, and from that to an object that can be accepted."""

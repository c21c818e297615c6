"""Work across images: following objects through frames, and finding what several images share."""

"""Outside file formats, boxes, images, the record schema and errors."""

"""A module for each outside format of annotations, listed in `discovery.FORMATS`.

A format's module has its `recognise`, `read` and `write`, and its docstring is its section of the manual. A large one
keeps its parts in modules that start with its name, such as `yolo_rows`.
What formats share is in `base`, `per_photo`, `shapes`, `tabular` and `workbooks`.
"""

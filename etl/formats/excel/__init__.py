"""Excel workbooks. A sheet is read as the CSV that a spreadsheet would save of it."""

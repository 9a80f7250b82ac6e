"""Put rows in one order across tasks: NULL last, NaN above all numbers, text by its bytes."""

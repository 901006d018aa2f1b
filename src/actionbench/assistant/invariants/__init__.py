"""The rules that hold after every step of every test. `table.py` lists them."""

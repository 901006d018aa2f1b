"""Window layout as accessibility nodes and draw commands, and screenshot rendering."""

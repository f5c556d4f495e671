"""Lays a table's rows on a grid of steps, and cuts windows from that grid."""

"""The tables that training writes, each declared once. Importing this does not import torch."""

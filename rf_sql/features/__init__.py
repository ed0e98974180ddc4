"""Decides what each column is, and turns it into numbers: in training and in SQL alike."""

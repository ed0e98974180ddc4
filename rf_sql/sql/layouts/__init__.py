"""The ways to take a row through the trees, a file for each.

A layout turns a plan's forest into a record of what its template needs. The record's `layout`
names that template.
"""

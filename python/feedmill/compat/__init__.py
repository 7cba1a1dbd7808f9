"""The functions of other projects under their own names, without their frameworks."""

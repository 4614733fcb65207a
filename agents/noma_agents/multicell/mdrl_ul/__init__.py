"""MDRL-UL of Sun, Zhong, He and Zhang, Sensors 25(9):2733, 2025, doi:10.3390/s25092733, and its variants."""

/* The functions of 1.0 that have gained arguments or result columns */


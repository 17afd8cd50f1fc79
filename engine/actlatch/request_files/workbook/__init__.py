"""Reading `.xlsx` and `.ods`: calamine gives the values, and a survey gives what it leaves out."""

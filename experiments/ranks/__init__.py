"""Every method, and other libraries, on several corpora: one table and one plot of mean ranks."""

"""Why an answer is what it is: the likeliest states, and what has moved it or could."""

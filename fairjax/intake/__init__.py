"""The one way in for names, labels and numbers, whatever holds them and whichever function takes them."""

genome: data/genome.fa
trim:
  active: false
  length: 90    # the bases of a read that stay
mapq: 20        # reads that map less surely are ignored
quality: 30     # calls below this stay out of the table

# PROSTATEx's public two-class task. Grade group 1 is insignificant, and 2 to 5 are significant.
classes: [insignificant, significant]

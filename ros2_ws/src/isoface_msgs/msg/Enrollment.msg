# The result of an enrollment.
Person person
uint32 accepted   # samples
string[] refused  # each rejected image, with the reason
float32 coverage  # the fraction of the face observed in good quality
string lookalike  # a duplicate candidate: another enrolled person who matches this face

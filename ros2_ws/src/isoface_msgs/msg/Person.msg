string person_id
string name
string enrolled_at  # ISO 8601
string consent      # the note given at enrollment
string expires      # ISO 8601; empty is never
uint32 samples
bool has_learned    # the reference has been adapted from live frames

string APPEARED="appeared"
string RECOGNIZED="recognized"
string WITHDRAWN="withdrawn"  # the track no longer has this name
string LOST="lost"

std_msgs/Header header
string kind
uint64 track_id
string face_id
string name       # empty unless known
string person_id  # empty unless known

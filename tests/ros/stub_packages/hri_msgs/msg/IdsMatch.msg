int8 PERSON=1
int8 FACE=2

string id1
int8 id1_type
string id2
int8 id2_type
float32 confidence

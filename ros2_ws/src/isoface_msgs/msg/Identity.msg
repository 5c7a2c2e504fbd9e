# One face in one frame.

string KNOWN="known"
string UNKNOWN="unknown"  # matches no enrolled person
string PENDING="pending"  # not decided yet

uint64 track_id     # from 1; not reused until the node is reconfigured
string face_id      # names the TF frames face_<id> and gaze_<id>, and the ROS4HRI topics
string status
string name         # empty unless known
string person_id    # empty unless known; stable across restarts and renaming
float32 confidence  # 0 to 1: the probability that the best candidate is correct
string reason       # why the face is pending
float32 quality     # 0 to 1

sensor_msgs/RegionOfInterest box

# In the camera's optical frame. The origin is between the eyes; x points out of the face, z up.
geometry_msgs/Pose pose
float32 distance    # meters from the camera
float32 facing_deg  # angle between the head direction and the camera; 0 faces it
float32 yaw_deg     # from the line of sight; positive faces image-left
float32 pitch_deg   # positive looks up
float32 roll_deg    # positive leans clockwise in the image

"""The file formats that store a bag's messages: ROS 1 bag, MCAP and SQLite."""

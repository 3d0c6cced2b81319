"""ROS 1 bags, ROS 2 bags and MCAP files, read without a ROS installation."""

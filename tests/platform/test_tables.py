from history.cli.tables import describe_resources


def test_resources_read_as_people_say_them():
    assert describe_resources({"pods": 1, "memory": 2**31, "vcore": 1000}) == "1 core, 2 GiB, 1 pod"
    assert describe_resources({"vcore": 1500, "nvidia.com/gpu": 1}) == "1.5 cores, 1 nvidia.com/gpu"

"""Yearly mean carbon intensity of electricity, in grams of CO2e per kWh."""

from sixnd.scenario.site import Region

SOURCE = "CodeCarbon's tables: countries in 2022 or 2023, the world in 2019"

GRAMS_PER_KWH: dict[Region, float] = {
    "us": 369, "us-iowa": 430, "us-virginia": 322, "us-dallas": 321, "us-oregon": 94,
    "canada": 170, "uk": 238, "ireland": 291, "france": 56, "germany": 381,
    "netherlands": 268, "poland": 662, "sweden": 41, "norway": 30, "finland": 79,
    "iceland": 28, "china": 582, "india": 713, "japan": 485, "korea": 431,
    "singapore": 471, "australia": 549, "uae": 561, "saudi-arabia": 707, "world": 475,
}  # fmt: skip

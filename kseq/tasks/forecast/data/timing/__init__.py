"""Steps of time: frequencies, calendars, timetables, periods, seasons and holidays."""

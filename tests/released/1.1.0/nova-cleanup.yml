# Written by role stacktidy.cleanup.nova_cleanup_schedule. The tag below stops Ansible from templating the values.
!unsafe
{
  "nova_cleanup_keep_reports": 30,
  "nova_cleanup_max_runtime": "1200s",
  "nova_cleanup_sweep_max_runtime": "1200s",
  "nova_cleanup_cloud": "admin",
  "nova_cleanup_accepted": [
    {
      "subject": "ba1530d3-b9ba-412e-b7b5-6f5d1d6ccd94",
      "reason": "Ticket 4711",
      "until": "2999-01-01"
    }
  ],
  "nova_cleanup_exclude_instances": [
    "1f924230-efaa-4fbf-87de-15896b66ac1b"
  ],
  "nova_cleanup_purge_older_than": "365d"
}

<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>localhost.workbench.Workbench</id>
  <name>Workbench</name>
  <summary>Watch, approve and replay Claude's work on your files</summary>
  <!-- AppStream requires a permissive licence here. It covers this one file, not the program. -->
  <metadata_license>CC0-1.0</metadata_license>
  <description>
    <p>
      Claude works on the files in a folder while you watch every step. No change is applied until you
      approve it, in full or hunk by hunk, and any change can be undone. Each run is saved and can be
      replayed.
    </p>
  </description>
  <launchable type="desktop-id">workbench.desktop</launchable>
  <provides>
    <binary>workbench</binary>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
